package simulation

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"

	"github.com/klauspost/compress/flate"
	"github.com/twmb/avro"
)

// Parsing each file's schema anew would take most of a seed's time.
var (
	headerSchema  = avro.MustParse(`{"type": "map", "values": "bytes"}`)
	parsedSchemas = map[string]*avro.Schema{}
	inflater      = flate.NewReader(nil)
)

// decodeAvro reads a deflated Avro file.
func decodeAvro[T any](content []byte) (records []T, err error) {
	const magic, marker = 4, 16
	var header map[string][]byte
	if content, err = headerSchema.Decode(content[magic:], &header); err != nil {
		return nil, err
	}
	text := string(header["avro.schema"])
	if parsedSchemas[text] == nil {
		if parsedSchemas[text], err = project(text); err != nil {
			return nil, err
		}
	}
	for content = content[marker:]; len(content) > 0; {
		count, n := binary.Varint(content)
		size, m := binary.Varint(content[n:])
		content = content[n+m:]
		if err := inflater.(flate.Resetter).Reset(bytes.NewReader(content[:size]), nil); err != nil {
			return nil, err
		}
		block, err := io.ReadAll(inflater)
		for ; count > 0 && err == nil; count-- {
			var record T
			block, err = parsedSchemas[text].Decode(block, &record)
			records = append(records, record)
		}
		if err != nil {
			return nil, err
		}
		content = content[size+marker:]
	}
	return records, nil
}

// wantedFields are those of manifest and manifestEntry.
var wantedFields = []string{"manifest_path", "sequence_number", "added_snapshot_id", "status", "snapshot_id", "data_file", "content", "file_path", "partition"}

// project returns a schema that skips the other fields.
func project(text string) (*avro.Schema, error) {
	written, err := avro.Parse(text)
	if err != nil {
		return nil, err
	}
	root := written.Root()
	unwanted := func(f avro.SchemaField) bool { return !slices.Contains(wantedFields, f.Name) }
	root.Fields = slices.DeleteFunc(root.Fields, func(f avro.SchemaField) bool { return unwanted(f) || f.Name == "content" })
	for i, f := range root.Fields {
		root.Fields[i].Type.Fields = slices.DeleteFunc(f.Type.Fields, unwanted)
	}
	wanted, err := root.Schema()
	if err != nil {
		return nil, err
	}
	return avro.Resolve(written, wanted)
}

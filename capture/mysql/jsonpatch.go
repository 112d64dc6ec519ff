package mysql

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// The operations of a partial JSON update.
const (
	patchReplace = iota
	patchInsert
	patchRemove
)

// jsonNode is a value that is being patched. Only those on a patch's path are opened.
type jsonNode struct {
	key     []byte
	value   jsonValue
	opened  bool
	members []jsonNode
}

// appendPatchedJSON prints a document with the changes of a partial update applied.
func appendPatchedJSON(dst, base, patches []byte) ([]byte, error) {
	root := jsonNode{value: document(base)}
	for r := (cursor{data: patches}); len(r.data) > 0; {
		op, path := r.byte(), string(r.counted())
		var value jsonValue
		if op != patchRemove {
			value = document(r.counted())
		}
		path, rooted := strings.CutPrefix(path, "$")
		if r.short || op > patchRemove || !rooted {
			return dst, errDamaged
		}
		if err := root.patch(op, path, value); err != nil {
			return dst, err
		}
	}
	p := newJSONPrinter(dst, len(base)+len(patches))
	err := p.node(&root)
	return p.out, err
}

func (p *jsonPrinter) node(n *jsonNode) error {
	if !n.opened {
		return p.value(n.value, 0)
	}
	p.bracket(n.value.isObject(), "[{")
	for i := range n.members {
		p.member(i, n.value.isObject(), n.members[i].key)
		if err := p.node(&n.members[i]); err != nil {
			return err
		}
	}
	p.bracket(n.value.isObject(), "]}")
	return nil
}

func (n *jsonNode) open() error {
	if n.opened {
		return nil
	}
	if !n.value.isContainer() {
		return errDamaged
	}
	c, err := n.value.open()
	for i := 0; err == nil && i < c.count; i++ {
		var member jsonNode
		member.key, member.value, err = c.entry(i)
		n.members = append(n.members, member)
	}
	n.opened = true
	return err
}

func (n *jsonNode) patch(op byte, path string, value jsonValue) error {
	if path == "" {
		if op != patchReplace {
			return errDamaged
		}
		*n = jsonNode{key: n.key, value: value}
		return nil
	}
	if err := n.open(); err != nil {
		return err
	}
	var key []byte
	var at int
	var found bool
	var err error
	if n.value.isObject() {
		if key, path, err = cutMember(path); err != nil {
			return err
		}
		// The server orders keys by their length first.
		at, found = slices.BinarySearchFunc(n.members, key, func(m jsonNode, key []byte) int {
			return cmp.Or(len(m.key)-len(key), bytes.Compare(m.key, key))
		})
	} else {
		if at, path, err = cutIndex(path, len(n.members)); err != nil {
			return err
		}
		at, found = min(max(at, 0), len(n.members)), at >= 0 && at < len(n.members)
	}
	switch last := path == ""; {
	case last && op == patchInsert && (!found || !n.value.isObject()):
		n.members = slices.Insert(n.members, at, jsonNode{key: key, value: value})
	case !found:
		return errDamaged
	case last && op == patchRemove:
		n.members = slices.Delete(n.members, at, at+1)
	default:
		return n.members[at].patch(op, path, value)
	}
	return nil
}

// cutMember takes .name or ."name" from the start of a path.
func cutMember(path string) (key []byte, rest string, err error) {
	path, ok := strings.CutPrefix(path, ".")
	if !ok {
		return nil, "", errDamaged
	}
	if !strings.HasPrefix(path, `"`) {
		end := strings.IndexAny(path+".", ".[")
		return []byte(path[:end]), path[end:], nil
	}
	var name string
	in := json.NewDecoder(strings.NewReader(path))
	if in.Decode(&name) != nil {
		return nil, "", errDamaged
	}
	return []byte(name), path[in.InputOffset():], nil
}

// cutIndex takes [n], [last] or [last-n] from the start of a path.
func cutIndex(path string, length int) (index int, rest string, err error) {
	inner, rest, closed := strings.Cut(path, "]")
	inner, opened := strings.CutPrefix(inner, "[")
	inner, fromEnd := strings.CutPrefix(inner, "last")
	index, err = strconv.Atoi(cmp.Or(inner, "0"))
	if err != nil || !opened || !closed {
		return 0, "", errDamaged
	}
	if fromEnd {
		index += length - 1
	}
	return index, rest, nil
}

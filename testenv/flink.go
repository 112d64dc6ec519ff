package testenv

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	flinkVersion    = "1.20.3"
	flinkCDCVersion = "3.5.0"
)

var flinkJars = jarSet{
	name: "flink-jars",
	artifacts: []string{
		"org.apache.flink:flink-clients:" + flinkVersion,
		"org.apache.flink:flink-streaming-java:" + flinkVersion,
		"org.apache.flink:flink-table-api-java-bridge:" + flinkVersion,
		"org.apache.flink:flink-table-runtime:" + flinkVersion,
		"org.apache.flink:flink-connector-base:" + flinkVersion,
		"org.apache.flink:flink-sql-connector-mysql-cdc:" + flinkCDCVersion,
		"org.apache.flink:flink-sql-connector-postgres-cdc:" + flinkCDCVersion,
		"org.apache.iceberg:iceberg-flink-runtime-1.20:1.10.0",
		"org.apache.hadoop:hadoop-client-api:3.4.1",
		"org.apache.hadoop:hadoop-client-runtime:3.4.1",
		"com.mysql:mysql-connector-j:8.0.33",
		"org.slf4j:slf4j-simple:1.7.36",
	},
	sha256: "0e8ca664da9b499facfcd7f21d13594576ed04a51ea098cc504aacae3bfe563c",
}

// flinkJVMFlags are the JVM's part of the tuning. The job's is in scripts/FlinkMirror.java.
var flinkJVMFlags = []string{
	"-XX:+UseParallelGC", // the collector with the best throughput
	"-Xmx1g",             // room for the chunks in flight and a checkpoint's keys
	"-XX:-UsePerfData",
	"--add-opens=java.base/java.lang=ALL-UNNAMED",
	"--add-opens=java.base/java.util=ALL-UNNAMED",
	"--add-opens=java.base/java.nio=ALL-UNNAMED",
	"-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
}

// FlinkOptions say what Flink CDC mirrors, and where. The table has the benchmarks' twelve columns.
type FlinkOptions struct {
	SourceURL string // postgres:// or mysql://, of a server without TLS
	Table     string // in schema public on PostgreSQL, in the URL's database on MySQL
	Folder    string // holds the Iceberg warehouse (Hadoop catalog, local files) and Flink's checkpoints
}

// FlinkResult is what one run of Flink cost. Only Linux can measure it.
type FlinkResult struct {
	// Elapsed runs from the opening of the job's source, so without the start of the JVM and the
	// cluster, to the Iceberg commit that completes the work.
	Elapsed  time.Duration
	CPU      time.Duration // of the JVM over the same span
	PeakRSS  int64         // bytes, of the whole JVM
	Metadata string        // path of the Iceberg table's latest metadata JSON file
}

// FlinkLoad copies the table afresh and stops, leaving state to resume from. It is done when the lake
// has the given rows, so nothing may write to the table meanwhile. On PostgreSQL it replaces the
// slot and the publication that are named flink_ and the table's name.
func FlinkLoad(ctx context.Context, opts FlinkOptions, rows int64) (FlinkResult, error) {
	result, err := runFlink(ctx, opts, "load", rows)
	if err != nil {
		return FlinkResult{}, fmt.Errorf("load with Flink: %w", err)
	}
	return result, nil
}

// FlinkCatchUp resumes from the state of the last load or catch-up, and leaves state to resume from
// again. It is done when a commit holds the row lastID, which must be the table's largest id and
// have been inserted last, while Flink was stopped.
func FlinkCatchUp(ctx context.Context, opts FlinkOptions, lastID int64) (FlinkResult, error) {
	result, err := runFlink(ctx, opts, "catch-up", lastID)
	if err != nil {
		return FlinkResult{}, fmt.Errorf("catch up with Flink: %w", err)
	}
	return result, nil
}

func runFlink(ctx context.Context, opts FlinkOptions, mode string, goal int64) (result FlinkResult, err error) {
	connector, err := opts.connector()
	if err != nil {
		return result, err
	}
	if goal < 1 {
		return result, fmt.Errorf("the job would never reach %d", goal)
	}
	if opts.Folder, err = filepath.Abs(opts.Folder); err != nil {
		return result, err
	}
	java, err := javaTool.find(ctx)
	if err != nil {
		return result, err
	}
	classPath, err := flinkClassPath(ctx, java, connector)
	if err != nil {
		return result, err
	}
	if mode == "load" {
		if err := opts.reset(ctx, connector); err != nil {
			return result, err
		}
	}
	scratch, err := newServer("flink", nil)
	if err != nil {
		return result, err
	}
	defer scratch.stop()
	resultFile := scratch.path("result.json")
	cmd := scratch.command(java, flinkJVMFlags...)
	cmd.args = append(cmd.args, "-Djava.io.tmpdir="+scratch.dir, "-cp", classPath, "FlinkMirror",
		mode, strconv.FormatInt(goal, 10), opts.Table, opts.Folder, resultFile)
	cmd.env = append(cmd.env, "SOURCE_URL="+opts.SourceURL)
	if _, err := cmd.run(ctx); err != nil {
		return result, err
	}
	encoded, err := os.ReadFile(resultFile)
	if err == nil {
		err = json.Unmarshal(encoded, &result)
	}
	return result, err
}

// connector checks the options and returns Flink CDC's name for the source.
func (o FlinkOptions) connector() (string, error) {
	if o.Folder == "" || !regexp.MustCompile(`^[a-z][a-z0-9_]*$`).MatchString(o.Table) {
		return "", errors.New("the options need a Folder, and a Table that is a plain lower-case identifier")
	}
	u, err := url.Parse(o.SourceURL)
	if err != nil || (u.Scheme != "postgres" && u.Scheme != "mysql") {
		return "", errors.New("the source is not a postgres:// or mysql:// URL")
	}
	return u.Scheme, nil
}

// reset removes what earlier runs left.
func (o FlinkOptions) reset(ctx context.Context, connector string) error {
	err := errors.Join(os.RemoveAll(filepath.Join(o.Folder, "warehouse", "flink", o.Table)), os.RemoveAll(filepath.Join(o.Folder, "state")))
	if err != nil || connector != "postgres" {
		return err
	}
	return execPostgres(ctx, o.SourceURL, fmt.Sprintf(`
		SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = 'flink_%[1]s';
		DROP PUBLICATION IF EXISTS flink_%[1]s;
		CREATE PUBLICATION flink_%[1]s FOR TABLE public.%[1]s`, o.Table))
}

// flinkClassPath compiles the job ahead, which keeps the compiler out of the measured JVM's memory.
func flinkClassPath(ctx context.Context, java, connector string) (string, error) {
	jars, err := flinkJars.find(ctx)
	if err != nil {
		return "", err
	}
	source, err := scripts.ReadFile("scripts/FlinkMirror.java")
	if err != nil {
		return "", err
	}
	classes, err := installBundle(ctx, "flink-job", []string{flinkJars.sha256, string(source)}, func(dir string) error {
		file := filepath.Join(dir, "FlinkMirror.java")
		if err := errors.Join(os.Mkdir(dir, 0o755), os.WriteFile(file, source, 0o644)); err != nil {
			return err
		}
		_, err := command{path: filepath.Join(filepath.Dir(java), "javac"), args: []string{
			"-Xlint:all", "-Werror", "-proc:none", "--release", "17", "-cp", jars, file,
		}}.run(ctx)
		return err
	})
	// Each connector has its own edition of some of Debezium's classes, so the one in use goes first.
	first := filepath.Join(filepath.Dir(jars), "flink-sql-connector-"+connector+"-cdc-"+flinkCDCVersion+".jar")
	return strings.Join([]string{classes, first, jars}, string(os.PathListSeparator)), err
}

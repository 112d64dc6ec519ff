//go:build trino

package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestChartPassesLint(t *testing.T) {
	wantText(t, output(t, helm(t, os.DevNull, "lint", "--strict", "chart", "--values", "testdata/values.yaml")), "0 chart(s) failed")
}

func TestChartSizesPodsFromTheMemorySetting(t *testing.T) {
	for _, c := range []struct{ set, request, limit string }{
		{"logFormat=text", "768Mi", "768Mi"},
		{"pipelines.shop.config.memory=1.5 GiB", "2304Mi", "2304Mi"},
		{"pipelines.shop.config.memory=512MB", "733Mi", "733Mi"},
		{"pipelines.shop.config.memory=268435456", "384Mi", "384Mi"},
		{"pod.resources.limits.memory=2Gi", "", "2Gi"},
		{"pod.resources.limits.memory=2Gi,pipelines.shop.pod.resources.requests.memory=1Gi", "1Gi", ""},
	} {
		got := find(t, render(t, "--set", c.set), "Deployment").podSpec(t).Containers[0].Resources
		if got.Requests.Memory != c.request || got.Limits.Memory != c.limit {
			t.Errorf("%s: got %+v, want the request %q and the limit %q", c.set, got, c.request, c.limit)
		}
	}
}

func TestChartRefusesBadValues(t *testing.T) {
	named := func(name string) string {
		return fmt.Sprintf("pipelines.%s.config.source.url=postgres://db/x,pipelines.%[1]s.config.lake.catalog=http://catalog", name)
	}
	for _, c := range []struct{ set, want string }{
		{"image=", "image is not set"},
		{"pipelines.shop.shard=2", "shard"},
		{"pipelines.shop.shards=0", "shards"},
		{"pipelines.shop.timeZone=Etc/UTC", "schedule"},
		{"pipelines.shop.config.name=store", "rename the key to store"},
		{"pipelines.shop.config.source.start=snapshot", "set schedule"},
		{"pipelines.shop.config.lake.catalog=", "a pod keeps no files"},
		{"pipelines.shop.config.lake.catalog=postgres://db/catalog,pipelines.shop.config.lake.warehouse=./lake", "a pod keeps no files"},
		{"pipelines.shop.config.memory=plenty", "write a size like 512MiB"},
		{named("Shop"), "Shop"},
		{named("shop_shard2"), "would share a slot"},
		{named(strings.Repeat("x", 42)), "longer than 52 characters"},
	} {
		message, err := template(t, "--set", c.set).CombinedOutput()
		if err == nil {
			t.Errorf("%s was accepted", c.set)
			continue
		}
		wantText(t, string(message), c.want)
	}
}

func template(t *testing.T, flags ...string) *exec.Cmd {
	t.Helper()
	return helm(t, os.DevNull, append([]string{"template", "lakefeed", "chart", "--values", "testdata/values.yaml"}, flags...)...)
}

func render(t *testing.T, flags ...string) []object {
	t.Helper()
	return parseObjects(t, output(t, template(t, flags...)))
}

// find returns the first object of a kind.
func find(t *testing.T, objects []object, kind string) object {
	t.Helper()
	i := slices.IndexFunc(objects, func(o object) bool { return o.Kind == kind })
	if i < 0 {
		t.Fatalf("the chart made no %s", kind)
	}
	return objects[i]
}

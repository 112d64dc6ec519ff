//go:build trino

package deploy

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"go.yaml.in/yaml/v3"

	"lakefeed/testenv"
)

const (
	namespace = "data"
	coreAPI   = "/api/v1/namespaces/" + namespace
)

// cluster is an API server with a namespace that enforces the restricted pod security level.
type cluster struct{ api *testenv.Kubernetes }

func startCluster(t *testing.T) cluster {
	t.Helper()
	api, err := testenv.StartKubernetes(t.Context())
	must(t, err)
	t.Cleanup(api.Stop)
	_, err = api.Request(t.Context(), http.MethodPost, "/api/v1/namespaces",
		[]byte(`metadata: {name: `+namespace+`, labels: {pod-security.kubernetes.io/enforce: restricted}}`))
	must(t, err)
	return cluster{api}
}

// helm returns a Helm command that knows no cluster but the one in kubeconfig, and none of the developer's settings.
func helm(t *testing.T, kubeconfig string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := tool(t, "helm", append(args, "--namespace", namespace)...)
	cmd.Env = []string{"HOME=" + t.TempDir(), "KUBECONFIG=" + kubeconfig, "PATH=" + os.Getenv("PATH")}
	return cmd
}

// upgrade installs or upgrades the release, and returns its notes.
func (c cluster) upgrade(t *testing.T, flags ...string) string {
	t.Helper()
	args := []string{"upgrade", "--install", "lakefeed", "chart", "--values", filepath.Join("testdata", "values.yaml")}
	return output(t, helm(t, c.api.Kubeconfig(), append(args, flags...)...))
}

func (c cluster) get(t *testing.T, path string) object {
	t.Helper()
	body, err := c.api.Request(t.Context(), http.MethodGet, path, nil)
	must(t, err)
	return parseObjects(t, string(body))[0]
}

// workloads returns the Deployments and CronJobs by name.
func (c cluster) workloads(t *testing.T) map[string]object {
	t.Helper()
	all := map[string]object{}
	for kind, path := range map[string]string{
		"Deployment": "/apis/apps/v1/namespaces/" + namespace + "/deployments",
		"CronJob":    "/apis/batch/v1/namespaces/" + namespace + "/cronjobs",
	} {
		body, err := c.api.Request(t.Context(), http.MethodGet, path, nil)
		must(t, err)
		var list struct{ Items []object }
		must(t, yaml.Unmarshal(body, &list))
		for _, item := range list.Items {
			item.Kind = kind
			all[item.Metadata.Name] = item
		}
	}
	return all
}

// admit offers a pod to the server. The security level is enforced on pods, not on their templates.
func (c cluster) admit(t *testing.T, spec yaml.Node) error {
	t.Helper()
	body, err := yaml.Marshal(struct {
		Metadata struct{ Name string }
		Spec     yaml.Node
	}{struct{ Name string }{"trial"}, spec})
	must(t, err)
	_, err = c.api.Request(t.Context(), http.MethodPost, coreAPI+"/pods?dryRun=All", body)
	return err
}

func (c cluster) createSecret(t *testing.T, name string, data map[string]string) {
	t.Helper()
	encoded, err := json.Marshal(data)
	must(t, err)
	_, err = c.api.Request(t.Context(), http.MethodPost, coreAPI+"/secrets",
		fmt.Appendf(nil, "metadata: {name: %s}\nstringData: %s", name, encoded))
	must(t, err)
}

func (c cluster) secret(t *testing.T, name string) map[string]string {
	t.Helper()
	data := c.get(t, coreAPI+"/secrets/"+name).Data
	for key, encoded := range data {
		value, err := base64.StdEncoding.DecodeString(encoded)
		must(t, err)
		data[key] = string(value)
	}
	return data
}

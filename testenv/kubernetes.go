package testenv

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
)

var (
	etcdTool      = tool{program: "etcd", need: "etcd", conda: "etcd=3.4.16"}
	apiServerTool = tool{program: "kube-apiserver", need: "kube-apiserver", conda: "kubernetes-server=1.34.3"}
)

const kubeconfigFormat = `apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: admin}}]
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: admin, user: {token: %q}}]
`

// Kubernetes is a running kube-apiserver with its etcd. It validates, admits and stores objects.
// There are no controllers and no nodes, so nothing makes a pod or runs one.
type Kubernetes struct {
	etcd, api *server
	token     string
	client    *http.Client
}

// StartKubernetes starts an empty cluster.
func StartKubernetes(ctx context.Context) (*Kubernetes, error) {
	k := &Kubernetes{token: rand.Text()}
	err := k.startEtcd(ctx)
	if err == nil {
		err = k.startAPIServer(ctx)
	}
	if err != nil {
		k.Stop()
		return nil, fmt.Errorf("start Kubernetes: %w", err)
	}
	return k, nil
}

// Kubeconfig returns the path of a file that names this cluster alone, with its administrator.
func (k *Kubernetes) Kubeconfig() string { return k.api.path("kubeconfig") }

// Request calls the API as the administrator. The body is JSON or YAML, and the answer is JSON.
func (k *Kubernetes) Request(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, "https://"+k.api.address()+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+k.token)
	request.Header.Set("Content-Type", "application/yaml")
	return readAnswer(k.client, request)
}

// Stop ends both servers and deletes their data.
func (k *Kubernetes) Stop() {
	for _, s := range []*server{k.api, k.etcd} {
		if s != nil {
			s.stop()
		}
	}
}

func (k *Kubernetes) startEtcd(ctx context.Context) error {
	program, err := etcdTool.find(ctx)
	if err != nil {
		return err
	}
	if k.etcd, err = newServer("etcd", nil); err != nil {
		return err
	}
	name := rand.Text()
	configure := func() (command, error) {
		peerPort, err := freePort()
		client, peer := "http://"+k.etcd.address(), fmt.Sprintf("http://%s:%d", loopback, peerPort)
		return k.etcd.command(program, "--name", name, "--data-dir", k.etcd.path("data"),
			"--listen-client-urls", client, "--advertise-client-urls", client,
			"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", name+"="+peer), err
	}
	// The member's name tells this etcd from another.
	ready := func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+k.etcd.address()+"/v3/cluster/member/list", http.NoBody)
		if err != nil {
			return err
		}
		members, err := readAnswer(loopbackClient, request)
		if err == nil && !bytes.Contains(members, []byte(name)) {
			return errors.New("another etcd has the port")
		}
		return err
	}
	return k.etcd.launch(ctx, configure, ready)
}

func (k *Kubernetes) startAPIServer(ctx context.Context) error {
	program, err := apiServerTool.find(ctx)
	if err != nil {
		return err
	}
	if k.api, err = newServer("kube-apiserver", nil); err != nil {
		return err
	}
	cert, key, tokens := k.api.path("server.crt"), k.api.path("server.key"), k.api.path("tokens.csv")
	err = errors.Join(
		writeCertificate(nil, cert, key),
		os.WriteFile(tokens, []byte(k.token+",admin,admin,system:masters\n"), 0o600),
	)
	if err != nil {
		return err
	}
	if k.client, err = clientTrusting(cert); err != nil {
		return err
	}
	configure := func() (command, error) {
		url := "https://" + k.api.address()
		return k.api.command(program,
			"--etcd-servers=http://"+k.etcd.address(),
			"--bind-address="+loopback, "--secure-port="+strconv.Itoa(k.api.port),
			// An Endpoints object may not hold a loopback address.
			"--advertise-address="+loopback, "--endpoint-reconciler-type=none",
			"--tls-cert-file="+cert, "--tls-private-key-file="+key,
			"--token-auth-file="+tokens, "--authorization-mode=RBAC",
			"--service-account-issuer="+url, "--service-account-key-file="+cert, "--service-account-signing-key-file="+key,
		), os.WriteFile(k.Kubeconfig(), fmt.Appendf(nil, kubeconfigFormat, url, cert, k.token), 0o600)
	}
	return k.api.launch(ctx, configure, func(ctx context.Context) error {
		_, err := k.Request(ctx, http.MethodGet, "/readyz", nil)
		return err
	})
}

func clientTrusting(certPath string) (*http.Client, error) {
	cert, err := os.ReadFile(certPath)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(cert)
	return &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots}}}, nil
}

// readAnswer returns the body of a successful response. Any other is an error that quotes it.
func readAnswer(client *http.Client, request *http.Request) ([]byte, error) {
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		return nil, fmt.Errorf("%s %s: %s: %s", request.Method, request.URL.Path, response.Status, body)
	}
	return body, err
}

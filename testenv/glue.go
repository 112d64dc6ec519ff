package testenv

import (
	"context"
	"fmt"
	"strconv"
)

var motoPackages = virtualenv{"moto", []string{"moto[glue]==5.2.7", "flask==3.1.2", "flask-cors==6.0.1"}}

// Glue is moto's imitation of AWS Glue. It takes any keys.
type Glue struct {
	Endpoint string // http://127.0.0.1:port

	server *server
}

// StartGlue starts an empty catalog.
func StartGlue(ctx context.Context) (*Glue, error) {
	g := new(Glue)
	if err := g.start(ctx); err != nil {
		return nil, fmt.Errorf("start moto: %w", err)
	}
	return g, nil
}

// Stop ends the server.
func (g *Glue) Stop() { g.server.stop() }

func (g *Glue) start(ctx context.Context) error {
	program, err := motoPackages.find(ctx, "moto_server")
	if err != nil {
		return err
	}
	if g.server, err = newServer("moto", nil); err != nil {
		return err
	}
	configure := func() (command, error) {
		g.Endpoint = "http://" + g.server.address()
		cmd := g.server.command(program, "--host", loopback, "--port", strconv.Itoa(g.server.port))
		cmd.env = append(cmd.env, awsEnv(g.Endpoint, "testing", "testing")...)
		return cmd, nil
	}
	if err = g.server.launch(ctx, configure, func(ctx context.Context) error { return get(ctx, g.Endpoint+"/moto-api/") }); err != nil {
		g.Stop()
	}
	return err
}

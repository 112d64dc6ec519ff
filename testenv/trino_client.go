package testenv

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// trinoPage is one answer in Trino's client protocol.
type trinoPage struct {
	NextURI string              `json:"nextUri"`
	Data    [][]json.RawMessage `json:"data"`
	Error   *struct {
		Name    string `json:"errorName"`
		Message string `json:"message"`
	} `json:"error"`
}

// Query runs one statement in a new session, in UTC. A string comes back unquoted, null as "NULL"
// and any other value as the JSON that Trino sent, so no number is rounded.
func (t *Trino) Query(ctx context.Context, sql string) ([][]string, error) {
	var rows [][]string
	page, err := trinoRequest(ctx, http.MethodPost, "http://"+t.server.address()+"/v1/statement", sql)
	for err == nil {
		if page.Error != nil {
			return nil, fmt.Errorf("trino: %s: %s", page.Error.Name, page.Error.Message)
		}
		for _, values := range page.Data {
			row, err := decodeRow(values)
			if err != nil {
				return nil, fmt.Errorf("trino: %w", err)
			}
			rows = append(rows, row)
		}
		next := page.NextURI
		if next == "" {
			return rows, nil
		}
		if page, err = trinoRequest(ctx, http.MethodGet, next, ""); err != nil {
			abandonQuery(ctx, next)
		}
	}
	return nil, fmt.Errorf("trino: %w", err)
}

// abandonQuery tries to stop a query that would otherwise use the CPU for minutes.
func abandonQuery(ctx context.Context, uri string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_, _ = trinoRequest(ctx, http.MethodDelete, uri, "")
}

func trinoRequest(ctx context.Context, method, uri, body string) (trinoPage, error) {
	var page trinoPage
	request, err := http.NewRequestWithContext(ctx, method, uri, strings.NewReader(body))
	if err != nil {
		return page, err
	}
	request.Header.Set("X-Trino-User", "lakefeed")
	request.Header.Set("X-Trino-Time-Zone", "UTC")
	// Without this, Trino rounds times to milliseconds.
	request.Header.Set("X-Trino-Client-Capabilities", "PARAMETRIC_DATETIME")
	response, err := loopbackClient.Do(request)
	if err != nil {
		return page, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return page, err
	}
	if response.StatusCode != http.StatusOK {
		return page, fmt.Errorf("%s %s: %s: %s", method, uri, response.Status, answer)
	}
	err = json.Unmarshal(answer, &page)
	return page, err
}

func decodeRow(values []json.RawMessage) ([]string, error) {
	row := make([]string, len(values))
	for i, value := range values {
		switch {
		case string(value) == "null":
			row[i] = "NULL"
		case value[0] == '"':
			if err := json.Unmarshal(value, &row[i]); err != nil {
				return nil, err
			}
		default:
			row[i] = string(value)
		}
	}
	return row, nil
}

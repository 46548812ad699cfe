package rest

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

const metricPrefix = "agent_spaces_"

// metrics take their labels from fixed sets, never from a request's text.
type metrics struct {
	handler   http.Handler
	requests  *prometheus.CounterVec
	durations *prometheus.HistogramVec
	inFlight  prometheus.Gauge
}

func newMetrics(service *space.Service) *metrics {
	registry := prometheus.NewRegistry()
	m := &metrics{
		handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: metricPrefix + "http_requests_total", Help: "Requests answered.",
		}, []string{"route", "status"}),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: metricPrefix + "http_request_duration_seconds", Help: "Time from a request to the end of its answer.",
			Buckets: []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10, 30, 120, 600},
		}, []string{"route"}),
		inFlight: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: metricPrefix + "http_requests_in_flight", Help: "Requests being answered.",
		}),
	}
	registry.MustRegister(
		m.requests, m.durations, m.inFlight, serviceCollector(service),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return m
}

func serviceCollector(service *space.Service) prometheus.CollectorFunc {
	return func(out chan<- prometheus.Metric) {
		gauge := func(name, help string, value int) {
			out <- prometheus.MustNewConstMetric(prometheus.NewDesc(metricPrefix+name, help, nil, nil),
				prometheus.GaugeValue, float64(value))
		}
		counter := func(name, help string, labels prometheus.Labels, value uint64) {
			out <- prometheus.MustNewConstMetric(prometheus.NewDesc(metricPrefix+name, help, nil, labels),
				prometheus.CounterValue, float64(value))
		}
		stats := service.Stats()
		gauge("spaces", "Live spaces, those of one-shot runs included.", stats.Spaces)
		gauge("sandboxes", "Running sandboxes of live spaces.", stats.Sandboxes)
		gauge("pool_sandboxes", "Unused sandboxes that stand ready.", stats.PoolSize)
		gauge("runs_in_flight", "Runs that have not ended.", stats.ActiveRuns)
		used, waiting := service.Memory().Stats()
		gauge("request_memory_bytes", "What request bodies and buffered events hold of --request-memory.", int(used))
		gauge("request_memory_waiters", "Requests and runs that wait for some of that.", waiting)
		counter("pool_hits_total", "New spaces that found a sandbox ready.", nil, stats.PoolHits)
		counter("pool_misses_total", "New spaces that waited for a sandbox.", nil, stats.PoolMisses)
		for _, status := range []protocol.RunStatus{protocol.RunCompleted, protocol.RunCancelled, protocol.RunError} {
			counter("runs_total", "Runs that ended.",
				prometheus.Labels{"status": string(status)}, stats.FinishedRuns[status])
		}
	}
}

func (m *metrics) count(route *route, status int, took time.Duration) {
	name := "none"
	if route != nil {
		name = route.name
	}
	m.requests.WithLabelValues(name, strconv.Itoa(status)).Inc()
	m.durations.WithLabelValues(name).Observe(took.Seconds())
}

func (m *metrics) serve(c *call) (any, error) {
	m.handler.ServeHTTP(c.response, c.request)
	return nil, nil
}

/*
 * pages.c
 *	  What operators and their probes get: the version, health and metrics.
 *
 * /livez does not ask the database, because restarting the gateway cures nothing there.
 * /readyz has one check, which is named as etcd names it.
 */
#include <stdlib.h>
#include <string.h>

#include "net/json_mapping.h"
#include "net/metrics.h"
#include "net/pages.h"

#define READY_CHECK "linearizable_read"

typedef void (*Render)(Exchange *exchange, const char *problem, const Metric *metrics,
					   size_t count);

/* A question to the database, which may outlast the client that asked. */
typedef struct Probe
{
	Exchange *exchange; /* NULL once that has no use for the answer */
	Render render;
} Probe;

static bool
has_parameter(const Exchange *exchange, const char *parameter)
{
	const char *at = strchr(exchange_header(exchange, HEADER_PATH), '?');
	size_t length = strlen(parameter);

	for (; at != NULL; at = strchr(at + 1, '&'))
		if (strncmp(at + 1, parameter, length) == 0 && strchr("&=", at[1 + length]))
			return true;
	return false;
}

/* Takes over the value. */
static void
answer_json(Exchange *exchange, int status, json_t *value)
{
	char *text = allocated(json_dumps(allocated(value), JSON_COMPACT));

	exchange_answer(exchange, status, "application/json", text, strlen(text));
	free(text);
	json_decref(value);
}

static void
render_version(Exchange *exchange, const char *problem, const Metric *metrics,
			   size_t count)
{
	answer_json(exchange, 200,
				json_pack("{ss ss ss}", "etcdserver", ETCD_VERSION, "etcdcluster",
						  ETCD_VERSION, "storage", ETCD_VERSION));
}

static void
render_health(Exchange *exchange, const char *problem, const Metric *metrics,
			  size_t count)
{
	answer_json(exchange, problem ? 503 : 200,
				json_pack("{ss so}", "health", problem ? "false" : "true", "reason",
						  text_to_json(problem)));
}

static void
render_ok(Exchange *exchange, const char *problem, const Metric *metrics, size_t count)
{
	exchange_answer_text(exchange, 200, "ok\n");
}

static void
render_readiness(Exchange *exchange, const char *problem, const Metric *metrics,
				 size_t count)
{
	if (problem != NULL)
		exchange_answer_text(exchange, 503, "[-]" READY_CHECK " failed: %s\n", problem);
	else if (has_parameter(exchange, "verbose"))
		exchange_answer_text(exchange, 200, "[+]" READY_CHECK " ok\nok\n");
	else
		render_ok(exchange, problem, metrics, count);
}

static void
render_metrics(Exchange *exchange, const char *problem, const Metric *metrics,
			   size_t count)
{
	ByteQueue page = {0};

	metrics_print(&page, problem == NULL, metrics, count);
	exchange_answer(exchange, 200, "text/plain; version=0.0.4; charset=utf-8", page.front,
					page.length);
	queue_clear(&page);
}

static size_t
skip_body(Exchange *exchange, const uint8_t *bytes, size_t length)
{
	return length;
}

static void
skip_end(Exchange *exchange, const uint8_t *bytes, size_t length)
{
}

/* The probe is freed when it is answered, not with the exchange. */
static void
forget_probe(Exchange *exchange)
{
	((Probe *) exchange->state)->exchange = NULL;
	exchange->state = NULL;
}

static void
refuse(Exchange *exchange, GrpcCode code, const char *text)
{
	forget_probe(exchange);
	exchange_answer_text(exchange, 400, "%s\n", text);
}

static const Handler handler = {skip_body, skip_end, refuse, NULL, forget_probe};

static void
when_probed(void *argument, const char *problem, const Metric *metrics, size_t count)
{
	Probe *probe = argument;
	Exchange *exchange = probe->exchange;

	if (exchange != NULL)
	{
		forget_probe(exchange);
		probe->render(exchange, problem, metrics, count);
	}
	free(probe);
}

static void
ask_database(Exchange *exchange, Render render)
{
	Probe *probe = allocated(malloc(sizeof(Probe)));

	*probe = (Probe){exchange, render};
	exchange->handler = &handler;
	exchange->state = probe;
	service_probe(render == render_metrics, when_probed, probe);
}

static const struct
{
	const char *path;
	Render render;
	bool asks_database;
} pages[] = {
	{"/version", render_version, false},
	{"/health", render_health, true},
	{"/livez", render_ok, false},
	{"/readyz", render_readiness, true},
	{"/readyz/" READY_CHECK, render_readiness, true},
	{"/metrics", render_metrics, true},
};

bool
pages_serve(Exchange *exchange, const char *path)
{
	const char *method = exchange_header(exchange, HEADER_METHOD);
	size_t length = strcspn(path, "?");

	for (size_t i = 0; i < sizeof(pages) / sizeof(pages[0]); i++)
	{
		if (strncmp(pages[i].path, path, length) != 0 || pages[i].path[length] != '\0')
			continue;
		if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
			exchange_answer_text(exchange, 405, "Method Not Allowed\n");
		else if (pages[i].render == render_readiness &&
				 has_parameter(exchange, "exclude=" READY_CHECK))
			render_ok(exchange, NULL, NULL, 0);
		else if (pages[i].asks_database)
			ask_database(exchange, pages[i].render);
		else
			pages[i].render(exchange, NULL, NULL, 0);
		return true;
	}
	return false;
}

/*
 * metrics.c
 *	  Counts calls, and prints all metrics in Prometheus's text format.
 *
 * Names and labels are etcd's wherever the meaning is, so that its dashboards work.
 */
#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "net/connection.h"
#include "net/metrics.h"

static MethodCounters *counters;
static time_t started_at;

void
metrics_start(void)
{
	counters = allocated(calloc(service_method_count, sizeof(MethodCounters)));
	started_at = time(NULL);
}

void
metrics_stop(void)
{
	free(counters);
}

MethodCounters *
method_counters(const Method *method)
{
	return &counters[method - service_methods];
}

static void
print_typed_heading(ByteQueue *page, const char *name, const char *help, bool is_counter)
{
	queue_print(page, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
				is_counter ? "counter" : "gauge");
}

static void
print_heading(ByteQueue *page, const char *name, const char *help)
{
	const char *suffix = strrchr(name, '_');

	print_typed_heading(page, name, help,
						suffix != NULL && strcmp(suffix, "_total") == 0);
}

static void
print_metric(ByteQueue *page, const char *name, const char *help, double value)
{
	print_heading(page, name, help);
	queue_print(page, "%s %.17g\n", name, value);
}

static void
print_for_method(ByteQueue *page, const char *name, const Method *method,
				 const char *code, uint64_t value)
{
	const char *service = method->name + 1;
	const char *slash = strrchr(service, '/');

	queue_print(page, "%s{", name);
	if (code != NULL)
		queue_print(page, "grpc_code=\"%s\",", code);
	queue_print(
		page, "grpc_method=\"%s\",grpc_service=\"%.*s\",grpc_type=\"%s\"} %" PRIu64 "\n",
		slash + 1, (int) (slash - service), service,
		method->takes_stream   ? "bidi_stream"
		: method->gives_stream ? "server_stream"
							   : "unary",
		value);
}

static void
print_for_methods(ByteQueue *page, const char *name, const char *help, size_t offset)
{
	print_heading(page, name, help);
	for (size_t i = 0; i < service_method_count; i++)
		if (service_methods[i].request != NULL || counters[i].started > 0)
			print_for_method(page, name, &service_methods[i], NULL,
							 *(uint64_t *) ((char *) &counters[i] + offset));
}

static void
print_calls(ByteQueue *page)
{
	uint64_t received = 0;
	uint64_t sent = 0;

	print_for_methods(page, "grpc_server_started_total", "Calls begun, in gRPC or JSON.",
					  offsetof(MethodCounters, started));
	print_for_methods(page, "grpc_server_msg_received_total", "Requests received.",
					  offsetof(MethodCounters, received));
	print_for_methods(page, "grpc_server_msg_sent_total", "Responses sent.",
					  offsetof(MethodCounters, sent));
	print_heading(page, "grpc_server_handled_total", "Calls ended, by their status.");
	for (size_t i = 0; i < service_method_count; i++)
	{
		for (int code = 0; code < GRPC_CODES; code++)
			if (counters[i].handled[code] > 0 ||
				(code == GRPC_OK && service_methods[i].request != NULL))
				print_for_method(page, "grpc_server_handled_total", &service_methods[i],
								 grpc_code_names[code], counters[i].handled[code]);
		received += counters[i].received_bytes;
		sent += counters[i].sent_bytes;
	}
	print_metric(page, "etcd_network_client_grpc_received_bytes_total",
				 "Bytes of requests, as protobuf.", received);
	print_metric(page, "etcd_network_client_grpc_sent_bytes_total",
				 "Bytes of responses, as protobuf.", sent);
}

static void
print_memory(ByteQueue *page)
{
	FILE *file = fopen("/proc/self/statm", "re");
	double size;
	double resident;

	if (file == NULL)
		return;
	if (fscanf(file, "%lf %lf", &size, &resident) == 2)
	{
		print_metric(page, "process_virtual_memory_bytes", "Size of the address space.",
					 size * getpagesize());
		print_metric(page, "process_resident_memory_bytes", "Memory in use.",
					 resident * getpagesize());
	}
	fclose(file);
}

static void
print_descriptors(ByteQueue *page)
{
	DIR *folder = opendir("/proc/self/fd");
	struct rlimit limit;
	int count = -3; /* ".", "..", and the folder's own */

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		print_metric(page, "process_max_fds", "Limit on open files.", limit.rlim_cur);
	if (folder == NULL)
		return;
	while (readdir(folder) != NULL)
		count++;
	closedir(folder);
	print_metric(page, "process_open_fds", "Open files.", count);
}

void
metrics_print(ByteQueue *page, bool is_ready, const Metric *metrics, size_t count)
{
	print_heading(page, "etcd_server_version",
				  "The release of etcd whose API is served.");
	queue_print(page, "etcd_server_version{server_version=\"%s\"} 1\n", ETCD_VERSION);
	print_metric(page, "etcd_server_has_leader", "Whether the primary database serves.",
				 is_ready);
	for (size_t i = 0; i < count; i++)
	{
		print_typed_heading(page, metrics[i].name, metrics[i].help,
							metrics[i].is_counter);
		queue_print(page, "%s %.17g\n", metrics[i].name, metrics[i].value);
	}
	print_metric(page, "etcdwatch_gateway_client_connections", "Connections of clients.",
				 connection_count());
	print_calls(page);
	print_metric(page, "process_start_time_seconds", "When the gateway started.",
				 started_at);
	print_metric(page, "process_cpu_seconds_total", "User and system time spent.",
				 (double) clock() / CLOCKS_PER_SEC);
	print_memory(page);
	print_descriptors(page);
}

#include "util/trace/format.h"

struct trace_queue *trace_host_add_queue(struct trace_host *host, int32_t cpu,
					 const struct decoder_config *config)
{
	struct trace_queue *queue = xmalloc(sizeof(*queue));

	*queue = (struct trace_queue){ .index = host->queues.count,
				       .cpu = cpu,
				       .threads_migrate = cpu >= 0,
				       .config = config };
	array_push(&host->queues, queue);
	return queue;
}

struct error *packet_sink_read(struct packet_sink *sink, struct source *file, size_t size,
			       struct cursor *piece)
{
	TRY(source_peek(file, sink->output->errnum ? 0 : size, piece));
	source_advance(file, cursor_left(piece));
	sink->trace_bytes += cursor_left(piece);
	return NULL;
}

#include "util/trace/queue.h"

#include "util/base/bisect.h"
#include "util/base/file.h"

void trace_queue_append(struct trace_queue *queue, struct trace_piece piece)
{
	piece.position = queue->size;
	queue->size += piece.data.size;
	array_push(&queue->pieces, piece);
}

size_t trace_queue_find(const struct trace_queue *queue, uint64_t position)
{
	const struct trace_piece *pieces = queue->pieces.items;

	return bisect(i, queue->pieces.count, pieces[i].position + pieces[i].data.size <= position);
}

struct error *payload_read(const struct perfdata_payload *data, uint64_t offset, void *bytes,
			   size_t size)
{
	if (!data->bytes)
		return file_read_at(data->fd, "the trace", bytes, size, data->offset + offset);
	memcpy(bytes, data->bytes + offset, size);
	return NULL;
}

struct error *trace_piece_read(const struct trace_piece *piece, uint64_t offset, void *bytes,
			       size_t size)
{
	return piece->unpack ? piece->unpack(piece, offset, bytes, size) :
			       payload_read(&piece->data, offset, bytes, size);
}

struct perfdata_payload payload_slice(const struct perfdata_payload *data, uint64_t offset,
				      uint64_t size)
{
	return (struct perfdata_payload){
		.size = size,
		.fd = data->fd,
		.offset = data->offset + offset,
		.bytes = data->bytes ? data->bytes + offset : NULL,
		.checksums = data->checksums,
	};
}

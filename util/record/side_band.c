#include "util/record/side_band.h"

#include <limits.h>

#include "util/perfdata/format.h"

void side_band_begin(struct buffer *record, uint32_t type, uint16_t misc)
{
	struct perf_event_header header = { .type = type, .misc = misc };

	buffer_append(record, &header, sizeof(header));
}

void side_band_append_pair(struct buffer *record, uint32_t first, uint32_t second)
{
	buffer_append_u32(record, first);
	buffer_append_u32(record, second);
}

void side_band_append_name(struct buffer *record, const char *name)
{
	buffer_append(record, name, strnlen(name, PATH_MAX - 1));
	buffer_append(record, "", 1);
	buffer_pad(record, PERFDATA_ALIGNMENT);
}

void side_band_finish(const struct side_band *side_band, struct buffer *record,
		      struct side_band_stamp stamp)
{
	side_band_append_pair(record, stamp.pid, stamp.tid);
	buffer_append_u64(record, stamp.time);
	if (side_band->event->attr.sample_type & PERF_SAMPLE_CPU)
		side_band_append_pair(record, stamp.cpu, 0);
	buffer_append_u64(record, side_band->event->ids.items[0].id);

	struct perf_event_header *header = (struct perf_event_header *)record->bytes;

	header->size = record->size;
	side_band->sink->record(side_band->sink, header);
	buffer_deinit(record);
}

void side_band_task(const struct side_band *side_band, struct side_band_stamp stamp, uint32_t type,
		    uint16_t misc, pid_t parent_pid, pid_t parent_tid)
{
	struct buffer record = { 0 };

	side_band_begin(&record, type, misc);
	side_band_append_pair(&record, stamp.pid, parent_pid);
	side_band_append_pair(&record, stamp.tid, parent_tid);
	buffer_append_u64(&record, stamp.time);
	side_band_finish(side_band, &record, stamp);
}

void side_band_name(const struct side_band *side_band, struct side_band_stamp stamp, uint16_t misc,
		    const char *name)
{
	struct buffer record = { 0 };

	side_band_begin(&record, PERF_RECORD_COMM, misc);
	side_band_append_pair(&record, stamp.pid, stamp.tid);
	side_band_append_name(&record, name);
	side_band_finish(side_band, &record, stamp);
}

void side_band_mapping(const struct side_band *side_band, struct side_band_stamp stamp,
		       const struct code_mapping *mapping)
{
	struct buffer record = { 0 };

	side_band_begin(&record, PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER);
	side_band_append_pair(&record, stamp.pid, stamp.tid);
	buffer_append_u64(&record, mapping->start);
	buffer_append_u64(&record, mapping->end - mapping->start);
	buffer_append_u64(&record, mapping->file_offset);
	side_band_append_pair(&record, mapping->major, mapping->minor);
	buffer_append_u64(&record, mapping->inode);
	buffer_append_u64(&record, 0); /* the inode's generation */
	side_band_append_pair(&record, mapping->protection, mapping->flags);
	side_band_append_name(&record, mapping->path);
	side_band_finish(side_band, &record, stamp);
}

void side_band_aux(const struct side_band *side_band, struct side_band_stamp stamp, uint64_t offset,
		   uint64_t size, uint64_t flags)
{
	struct buffer record = { 0 };

	side_band_begin(&record, PERF_RECORD_AUX, 0);
	buffer_append_u64(&record, offset);
	buffer_append_u64(&record, size);
	buffer_append_u64(&record, flags);
	side_band_finish(side_band, &record, stamp);
}

void side_band_lost(const struct side_band *side_band, struct side_band_stamp stamp, uint64_t count)
{
	struct buffer record = { 0 };

	side_band_begin(&record, PERF_RECORD_LOST, 0);
	buffer_append_u64(&record, side_band->event->ids.items[0].id);
	buffer_append_u64(&record, count);
	side_band_finish(side_band, &record, stamp);
}

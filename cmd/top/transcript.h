/* The latest of what the command and the recorder wrote while the terminal was not theirs. */
#pragma once

#include "util/base/buffer.h"
#include "util/base/error.h"

struct transcript {
	int read_fd, write_fd; /* -1 unless it is open */
	struct buffer text;
	uint64_t dropped; /* bytes, from the start */
};

void transcript_init(struct transcript *transcript);
void transcript_deinit(struct transcript *transcript);

MUST_CHECK struct error *transcript_open(struct transcript *transcript);
/* Takes in what is waiting, and no more. */
void transcript_read(struct transcript *transcript);
/* For the caller to free. */
char *transcript_last_line(const struct transcript *transcript);
/* To stderr. */
void transcript_print(const struct transcript *transcript);

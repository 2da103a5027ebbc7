/* The encodings that random programs are made of. */
#pragma once

#include "tests/oracle/generator/program.h"

struct form {
	enum operation operation;
	unsigned int modes; /* a bit for each enum pt_exec_mode in which it is valid */
	const char *bytes;  /* none of them is zero */
	uint8_t immediate_size;
	uint8_t displacement_size;
};

/* One with a displacement of one byte if @is_short, else one without. */
const struct form *form_choose(enum operation operation, enum pt_exec_mode mode, bool is_short,
			       struct random *random);

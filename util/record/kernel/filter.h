/*
 * Address filters, from perf's syntax to the kernel's.
 *
 *	filter|start|stop|tracestop START [/ SIZE] [@ FILE]
 *
 * START is a number, a symbol or *, for all the code; SIZE is a number, or the last symbol of the
 * range. "#N" after a symbol picks the Nth of that name, and "#0" its only one. Numbers are offsets
 * in FILE, or kernel addresses without it. The kernel takes numbers only.
 */
#pragma once

#include "util/base/array.h"
#include "util/base/error.h"

enum filter_action {
	FILTER_RANGE,	  /* trace only inside */
	FILTER_START,	  /* start at an address */
	FILTER_STOP,	  /* stop at an address */
	FILTER_TRACESTOP, /* stop on entering a range */
};

struct address_filter {
	enum filter_action action;
	uint64_t start;
	uint64_t size; /* 0 for a single address */
	char *file;    /* absolute, or NULL */
};

struct filter_list {
	ARRAY(struct address_filter) filters;
};

/* Adds the filters of @text, which commas or spaces separate. */
MUST_CHECK struct error *filter_list_parse(struct filter_list *list, const char *root,
					   const char *text);
/* For PERF_EVENT_IOC_SET_FILTER. The caller frees it. */
char *filter_list_format(const struct filter_list *list);
void filter_list_deinit(struct filter_list *list);

/*
 * A listing is a routine, instruction by instruction, with what was counted for each.
 *
 * The instructions that ran are where the trace says they are. Those between them are found by
 * decoding onwards, so data among the code cannot put the counts on the wrong bytes.
 */
#pragma once

#include "util/output/annotate/routine.h"
#include "util/output/annotate/sources.h"
#include "util/output/location.h"
#include "util/output/style.h"

struct listed_instruction {
	uint64_t offset, address;
	uint64_t count;		   /* of runs, or of samples */
	uint64_t weight;	   /* the same, unless the profile is weighed by time or cycles */
	struct elapsed elapsed;	   /* if it is timed */
	uint64_t taken;		   /* of a branch */
	uint64_t arrivals;	   /* the runs that came from a branch of this listing */
	uint64_t target;	   /* the address that a direct branch goes to */
	struct source_line source; /* ->file is NULL if it is unknown */
	const struct inlined_call *inlined; /* the innermost that it is part of, or NULL */
	char *text;
	/* Where an indirect branch went, most often first. Returns have none. */
	ARRAY(const struct edge *) edges;
	uint8_t size;
	uint8_t kind;	/* enum branch_kind */
	bool is_target; /* of a branch of this listing */
};

struct listing {
	const struct profile *profile;
	const struct routine *routine;
	ARRAY(struct listed_instruction) instructions; /* by offset */
	uint64_t weight;			       /* the sum of theirs */
	uint64_t highest_count, highest_weight;
	struct cost cost;   /* of a trace */
	char *name;	    /* the symbol's, or else the first address */
	bool has_mnemonics; /* see disassembler_has_mnemonics() */
	bool is_shortened;  /* it is so long that some code that never ran is left out */
};

/* @profile and @routine must outlive it. */
void listing_init(struct listing *listing, const struct profile *profile,
		  const struct routine *routine);
void listing_deinit(struct listing *listing);

/* The instruction that starts at @address, or NULL. */
struct listed_instruction *listing_at(const struct listing *listing, uint64_t address);
/* The instruction that @edge leads to, if it is in the listing. */
struct listed_instruction *listing_at_edge(const struct listing *listing, const struct edge *edge);
/* Whether it is known how often @instruction, a conditional branch that ran, went each way. */
bool listing_has_ratio(const struct listing *listing, const struct listed_instruction *instruction);

static inline uint64_t edge_address(const struct edge *edge)
{
	return edge->to_image ? image_address(edge->to_image, edge->to_offset) : edge->to_offset;
}

/* Annotated code in each format. */
struct annotation {
	const struct profile *profile;
	ARRAY(struct listing) listings;
	struct sources sources;
	struct text_style style;
};

void annotation_write_text(struct output *output, struct annotation *annotation);
void annotation_write_json(struct output *output, struct annotation *annotation);
void annotation_write_csv(struct output *output, struct annotation *annotation);
/* The control-flow graph, for Graphviz. */
void annotation_write_dot(struct output *output, struct annotation *annotation);

/* Stores the functions that @instruction belongs to, as image_frames() does. */
static inline size_t listing_frames(const struct listing *listing,
				    const struct listed_instruction *instruction,
				    struct source_frame frames[MOST_INLINED_CALLS])
{
	return image_frames(listing->routine->image, instruction->offset, frames,
			    MOST_INLINED_CALLS);
}

/* Whether the source line is known at @instruction, and is not that of the one before it. */
static inline bool listing_starts_line(const struct listing *listing,
				       const struct listed_instruction *instruction)
{
	return instruction->source.file &&
	       (instruction == listing->instructions.items ||
		!source_line_equals(&instruction->source, &instruction[-1].source));
}

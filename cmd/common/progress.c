#include "cmd/common/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "cmd/common/terminal.h"
#include "util/base/units.h"

#define FIRST_DELAY (400 * NS_PER_MS)
#define REDRAW_DELAY (100 * NS_PER_MS)
#define BAR_WIDTH 30
#define CLEAR_LINE "\r\033[K"

void progress_init(struct progress *progress, const char *label)
{
	*progress = (struct progress){
		.label = label,
		.next_time = terminal_is_capable(STDERR_FILENO) ? monotonic_ns() + FIRST_DELAY :
								  UINT64_MAX,
	};
}

void progress_deinit(struct progress *progress)
{
	if (progress->is_shown)
		fputs(CLEAR_LINE, stderr);
}

/* Returns whether it was time to. */
static bool progress_draw(struct progress *progress, uint64_t done, uint64_t total)
{
	char bar[BAR_WIDTH + 1] = { 0 };

	if (!total || monotonic_ns() < progress->next_time)
		return false;

	double share = (double)min_u64(done, total) / (double)total;

	memset(bar, '#', (size_t)(share * BAR_WIDTH));
	fprintf(stderr, CLEAR_LINE "%s [%-*s] %3.0f%%", progress->label, BAR_WIDTH, bar,
		100 * share);
	progress->is_shown = true;
	progress->next_time = monotonic_ns() + REDRAW_DELAY;
	return true;
}

void progress_update(void *context, uint64_t done, uint64_t total)
{
	if (progress_draw(context, done, total))
		fprintf(stderr, " of %s", format_size(total).text);
}

void progress_update_share(void *context, uint64_t done, uint64_t total)
{
	progress_draw(context, done, total);
}

#include "cmd/report/browse.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "cmd/common/destination.h"
#include "util/base/file.h"

#define STANDARD_INPUT "-"
#define TEXT_HINT "leave out --tui for a report as text"

static struct error *copy_stream(int from, const char *path, int to)
{
	AUTO_FREE uint8_t *bytes = xmalloc(MIB);

	for (ssize_t size; (size = read(from, bytes, MIB));) {
		if (size < 0)
			return error_errno(errno, "cannot read %s", path);
		TRY(error_hint(file_write_all(to, "a copy of the recording", bytes, size),
			       "set TMPDIR to a folder with room for it"));
	}
	return NULL;
}

/* The copy becomes the standard input, which is read from its start each time that it is opened. */
static struct error *input_save_stream(struct input *input)
{
	const char *path = input->options.path;
	bool is_stdin = !strcmp(path, STANDARD_INPUT);
	AUTO_CLOSE int copy = -1;
	struct stat status;

	if ((is_stdin ? fstat(STDIN_FILENO, &status) : stat(path, &status)) ||
	    !(S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)))
		return NULL;

	AUTO_CLOSE int stream = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) :
					   open(path, O_RDONLY | O_CLOEXEC);

	if (stream < 0)
		return error_errno(errno, "cannot open %s", path);
	TRY(file_create_temporary(&copy));
	TRY(copy_stream(stream, is_stdin ? "stdin" : path, copy));
	if (lseek(copy, 0, SEEK_SET) || dup2(copy, STDIN_FILENO) < 0)
		return error_errno(errno, "cannot keep a copy of the recording");
	input->options.path = STANDARD_INPUT;
	return NULL;
}

struct error *browse_prepare(struct screen *screen, struct input *input)
{
	const char *type = getenv("TERM");

	if (!isatty(STDOUT_FILENO))
		return error_hint(error_usage("--tui needs a terminal as its standard output"),
				  TEXT_HINT);
	if (!type || !*type)
		return error_hint(error_create("--tui needs TERM to name the type of terminal"),
				  "most terminals work as TERM=xterm");
	TRY(screen_make_full(screen, type, terminal_style(STDOUT_FILENO)));
	return input_save_stream(input);
}

/* The input as it was given stays loaded, so that zooming out to it takes no time. */
struct input_source {
	struct profile_source source;
	struct input *whole;
	struct input *part; /* of one thread or snapshot, or NULL */
	struct profile_choice choice;
};

/* A part borrows its options from the whole, except for a list of threads. */
static void part_destroy(struct input *part, const struct input *whole)
{
	if (!part)
		return;

	struct id_list *tids = &part->options.selection.tids;

	if (tids->ids.items != whole->options.selection.tids.ids.items)
		id_list_deinit(tids);
	part->options = (struct session_options){ .notifier = part->options.notifier };
	input_deinit(part);
	free(part);
}

static struct error *part_create(const struct input *whole, const struct profile_choice *choice,
				 struct input **created)
{
	/* Loading the whole has said all that there is to say. */
	static const struct notifier silence = { 0 };
	struct input *part = xmalloc(sizeof(*part));
	struct selection *selection = &part->options.selection;

	input_init(part);
	part->options = whole->options;
	part->options.notifier = &silence;
	part->count = whole->count;
	part->event = whole->event;
	part->weight = (int)choice->weight;
	part->quiet = true;
	selection->snapshot = choice->snapshot ?: selection->snapshot;
	if (choice->tid != ALL_THREADS) {
		selection->tids = (struct id_list){ 0 };
		array_push(&selection->tids.ids, choice->tid);
	}

	struct error *error = input_load(part);

	part->profile.filter = whole->profile.filter;
	if (error)
		part_destroy(part, whole);
	else
		*created = part;
	return error;
}

static struct error *input_take_choice(struct input *input, const struct profile_choice *choice)
{
	struct profile *profile = &input->profile;

	if (profile->weight_kind != choice->weight)
		TRY(input_reweigh(input, choice->weight));
	if (profile->shows_inlined != choice->shows_inlined) {
		profile->shows_inlined = choice->shows_inlined;
		profile_forget_calls(profile);
	}
	return NULL;
}

static struct error *source_choose(struct profile_source *source,
				   const struct profile_choice *choice)
{
	struct input_source *own = container_of(source, struct input_source, source);
	struct input *part = own->part;

	if (choice->tid == ALL_THREADS && !choice->snapshot)
		part = NULL;
	else if (choice->tid != own->choice.tid || choice->snapshot != own->choice.snapshot)
		TRY(part_create(own->whole, choice, &part));

	struct error *error = input_take_choice(part ?: own->whole, choice);

	if (part != own->part)
		part_destroy(error ? part : own->part, own->whole);
	if (error)
		return error;
	own->part = part;
	own->choice = *choice;
	source->profile = &(part ?: own->whole)->profile;
	return NULL;
}

static struct error *source_find_calls(struct profile_source *source, unsigned int forms)
{
	struct input_source *own = container_of(source, struct input_source, source);

	return input_find_calls(own->part ?: own->whole, forms, "this view");
}

struct error *browse_input(struct screen *screen, struct input *input,
			   const struct view_options *options)
{
	struct input_source own = {
		.source = { &input->profile, &input->profile, source_choose, source_find_calls },
		.whole = input,
		.choice.tid = ALL_THREADS,
	};
	struct error *error = browser_run(screen, &own.source, options);

	part_destroy(own.part, input);
	return error;
}

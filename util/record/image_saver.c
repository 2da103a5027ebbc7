#include "util/record/image_saver.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "util/base/array.h"
#include "util/base/file.h"
#include "util/elf/build_id.h"
#include "util/image/build_id_cache.h"

/* The descriptors that queued files must leave free for the rest of the recorder. */
#define SPARE_DESCRIPTORS 16

struct job {
	char *path;
	struct build_id id;
	int fd; /* or -1, for ->bytes */
	struct buffer bytes;
	struct stat status; /* of the file, when it was caught */
	bool needs_hash;    /* until ->hash is known */
	uint64_t hash;
	uint64_t code_hash; /* of a file with a build id, or 0 */
};

struct image_saver {
	const char *cache; /* the worker's own; NULL after a failure */
	rlim_t descriptor_limit;
	bool has_worker;
	pthread_t worker;

	pthread_mutex_t lock; /* of the rest, and of each job's ->needs_hash and ->hash */
	pthread_cond_t changed;
	ARRAY(struct job *) jobs;
	size_t finished;
	bool is_closing;
	struct error *failure;
};

/* Deleting a file changes its ctime but not its content. */
static bool is_unchanged(const struct job *job)
{
	struct stat now;

	return !fstat(job->fd, &now) && now.st_size == job->status.st_size &&
	       now.st_mtim.tv_sec == job->status.st_mtim.tv_sec &&
	       now.st_mtim.tv_nsec == job->status.st_mtim.tv_nsec;
}

static void hash_file(struct image_saver *saver, struct job *job)
{
	uint64_t hash = job->id.size ? code_hash_of_fd(job->fd) :
				       content_hash_of_fd(job->fd, job->status.st_size);

	if (!is_unchanged(job))
		hash = CODE_HASH_LOST;
	if (job->id.size)
		job->code_hash = hash;
	else if (hash)
		job->id = build_id_of_hash(hash);
	pthread_mutex_lock(&saver->lock);
	job->hash = hash;
	job->needs_hash = false;
	pthread_cond_broadcast(&saver->changed);
	pthread_mutex_unlock(&saver->lock);
}

/* The cache keeps the first code that it got under a build id. */
static struct build_id entry_of(const char *cache, const struct job *job)
{
	AUTO_FREE char *path = build_id_path(cache, &job->id, "/elf");
	AUTO_CLOSE int fd = job->code_hash ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
	uint64_t cached = fd < 0 ? 0 : code_hash_of_fd(fd);

	return cached && cached != job->code_hash ? build_id_of_variant(&job->id, job->code_hash) :
						    job->id;
}

/* A file that was written over while it waited must not get the old one's entry. */
static struct error *save(const char *cache, const struct job *job)
{
	if (!cache || !job->id.size)
		return NULL;
	if (job->fd < 0)
		return build_id_cache_add_bytes(cache, job->path, &job->id, job->bytes.bytes,
						job->bytes.size);
	if (!is_unchanged(job) || !fd_is_elf(job->fd))
		return NULL;

	struct build_id entry = entry_of(cache, job);

	return build_id_cache_add_fd(cache, job->path, &entry, job->fd);
}

static void release(struct job *job)
{
	free(job->path);
	job->path = NULL;
	file_close(&job->fd);
	buffer_deinit(&job->bytes);
}

/* Called with the lock, which it gives up while it works. */
static void run_next_job(struct image_saver *saver)
{
	struct job *job = saver->jobs.items[saver->finished];

	pthread_mutex_unlock(&saver->lock);
	if (job->needs_hash)
		hash_file(saver, job);

	struct error *error = save(saver->cache, job);

	release(job);
	pthread_mutex_lock(&saver->lock);
	if (error) {
		saver->failure = error;
		saver->cache = NULL;
	}
	saver->finished++;
	pthread_cond_broadcast(&saver->changed);
}

static void *work(void *argument)
{
	struct image_saver *saver = argument;

	pthread_mutex_lock(&saver->lock);
	while (!saver->is_closing) {
		if (saver->finished < saver->jobs.count)
			run_next_job(saver);
		else
			pthread_cond_wait(&saver->changed, &saver->lock);
	}
	pthread_mutex_unlock(&saver->lock);
	return NULL;
}

struct image_saver *image_saver_create(const char *cache)
{
	struct image_saver *saver = xmalloc(sizeof(*saver));

	*saver = (struct image_saver){ .cache = cache,
				       .lock = PTHREAD_MUTEX_INITIALIZER,
				       .changed = PTHREAD_COND_INITIALIZER };
	return saver;
}

void image_saver_destroy(struct image_saver *saver)
{
	pthread_mutex_lock(&saver->lock);
	saver->is_closing = true;
	pthread_cond_broadcast(&saver->changed);
	pthread_mutex_unlock(&saver->lock);
	if (saver->has_worker)
		pthread_join(saver->worker, NULL);
	array_for_each(job, &saver->jobs) {
		release(*job);
		free(*job);
	}
	array_deinit(&saver->jobs);
	error_destroy(saver->failure);
	free(saver);
}

/* Not before the first job: by then the command is forked, and keeps its own limit on files. */
static void start_worker(struct image_saver *saver)
{
	struct rlimit files = { 0 };

	file_allow_many();
	getrlimit(RLIMIT_NOFILE, &files);
	saver->descriptor_limit = files.rlim_cur;
	saver->has_worker = !pthread_create(&saver->worker, NULL, work, saver);
}

static size_t add_job(struct image_saver *saver, struct job job)
{
	struct job *kept = xmalloc(sizeof(*kept));

	*kept = job;
	if (job.fd >= 0)
		fstat(job.fd, &kept->status);
	if (!saver->jobs.count)
		start_worker(saver);
	pthread_mutex_lock(&saver->lock);
	array_push(&saver->jobs, kept);
	if (!saver->has_worker)
		run_next_job(saver);
	pthread_cond_broadcast(&saver->changed);
	pthread_mutex_unlock(&saver->lock);
	/* A new descriptor is the lowest free one, so its number tells how few are left. */
	if (job.fd >= 0 && (rlim_t)job.fd + SPARE_DESCRIPTORS >= saver->descriptor_limit)
		image_saver_wait(saver);
	return saver->jobs.count;
}

void image_saver_add_file(struct image_saver *saver, const char *path, const struct build_id *id,
			  uint64_t code_hash, int fd)
{
	add_job(saver,
		(struct job){ .path = xstrdup(path), .id = *id, .fd = fd, .code_hash = code_hash });
}

void image_saver_add_bytes(struct image_saver *saver, const char *name, const struct build_id *id,
			   const void *bytes, size_t size)
{
	struct job job = { .path = xstrdup(name), .id = *id, .fd = -1 };

	buffer_append(&job.bytes, bytes, size);
	add_job(saver, job);
}

size_t image_saver_add_unhashed(struct image_saver *saver, const char *path,
				const struct build_id *id, int fd)
{
	return add_job(
		saver,
		(struct job){ .path = xstrdup(path), .id = *id, .fd = fd, .needs_hash = true });
}

bool image_saver_find_hash(struct image_saver *saver, size_t ticket, bool wait, uint64_t *hash)
{
	const struct job *job = saver->jobs.items[ticket - 1];

	pthread_mutex_lock(&saver->lock);
	while (wait && job->needs_hash)
		pthread_cond_wait(&saver->changed, &saver->lock);

	bool is_known = !job->needs_hash;

	*hash = job->hash;
	pthread_mutex_unlock(&saver->lock);
	return is_known;
}

void image_saver_wait(struct image_saver *saver)
{
	pthread_mutex_lock(&saver->lock);
	while (saver->finished < saver->jobs.count)
		pthread_cond_wait(&saver->changed, &saver->lock);
	pthread_mutex_unlock(&saver->lock);
}

struct error *image_saver_take_error(struct image_saver *saver)
{
	pthread_mutex_lock(&saver->lock);

	struct error *failure = saver->failure;

	saver->failure = NULL;
	pthread_mutex_unlock(&saver->lock);
	return failure;
}

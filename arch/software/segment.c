#include "arch/software/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>

#include "util/base/file.h"
#include "util/base/units.h"

#define OWN_NAMESPACE "/proc/thread-self/ns/ipc"

struct error *segment_init(struct segment *segment, size_t size, mode_t mode)
{
	int id = shmget(IPC_PRIVATE, size, IPC_CREAT | SHM_NORESERVE | mode);
	void *memory = id < 0 ? (void *)-1 : shmat(id, NULL, 0);
	int errnum = errno;

	if (id >= 0)
		shmctl(id, IPC_RMID, NULL);
	if (memory == (void *)-1)
		return error_hint(
			error_errno(errnum, "cannot get %s of shared memory",
				    format_size(size).text),
			"use a smaller ring, as -m,256K, or see the limits with 'ipcs -lm'");
	madvise(memory, size, MADV_DONTFORK);
	*segment = (struct segment){ memory, id };
	return NULL;
}

void segment_deinit(struct segment *segment)
{
	if (segment->memory)
		shmdt(segment->memory);
	segment->memory = NULL;
}

bool segment_is_shared(const struct segment *segment)
{
	struct shmid_ds status;

	return !shmctl(segment->id, IPC_STAT, &status) && status.shm_nattch > 1;
}

pid_t segment_last_user(const struct segment *segment)
{
	struct shmid_ds status;

	return shmctl(segment->id, IPC_STAT, &status) ? 0 : status.shm_lpid;
}

void segment_grant(const struct segment *segment, uid_t user)
{
	struct shmid_ds status;

	if (shmctl(segment->id, IPC_STAT, &status))
		return;
	status.shm_perm.uid = user;
	shmctl(segment->id, IPC_SET, &status);
}

static char *namespace_path(pid_t tid)
{
	return xasprintf("/proc/%d/ns/ipc", tid);
}

/* A kernel without namespaces has neither file. */
bool segment_is_within_reach_of(pid_t tid)
{
	AUTO_FREE char *path = namespace_path(tid);
	struct stat own, other;

	return stat(OWN_NAMESPACE, &own) || stat(path, &other) || own.st_ino == other.st_ino;
}

struct error *segment_enter_namespace(pid_t tid, int *previous)
{
	AUTO_FREE char *path = namespace_path(tid);
	AUTO_CLOSE int namespace = open(path, O_RDONLY | O_CLOEXEC);

	*previous = open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);
	if (namespace >= 0 && *previous >= 0 && !setns(namespace, CLONE_NEWIPC))
		return NULL;

	struct error *error = error_errno(errno, "cannot enter its IPC namespace");

	file_close(previous);
	return error_hint(error, "run itrace as root, or inside the container");
}

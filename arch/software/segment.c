#include "arch/software/segment.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "util/base/units.h"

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

/*
 * Detects set-user-ID programs and the like, for the recorder and the runtime. Neither unit can
 * trace one, since it would not get its privileges.
 */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#define CAPABILITY_ATTRIBUTE "security.capability"

/* Whether a process with these effective ids gains any by executing the file. */
static inline bool gains_privileges(const struct stat *file, uid_t user, gid_t group,
				    bool has_capabilities)
{
	const mode_t set_group = S_ISGID | S_IXGRP;

	return (file->st_mode & S_ISUID && file->st_uid != user) ||
	       ((file->st_mode & set_group) == set_group && file->st_gid != group) ||
	       (user && has_capabilities);
}

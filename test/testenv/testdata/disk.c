/* Preloaded into a server, this holds up its writes to InnoDB's redo log for as long as the file STALL_FLAG exists. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int is_redo_log(int fd) {
	char link[32], path[PATH_MAX] = "";
	snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
	return readlink(link, path, sizeof path - 1) > 0 && (strstr(path, "/ib_logfile") || strstr(path, "/#ib_redo"));
}

ssize_t pwrite64(int fd, const void *data, size_t size, off64_t at) {
	ssize_t (*next)(int, const void *, size_t, off64_t) = dlsym(RTLD_NEXT, "pwrite64");
	while (access(STALL_FLAG, F_OK) == 0 && is_redo_log(fd))
		usleep(1000);
	return next(fd, data, size, at);
}

ssize_t pwrite(int fd, const void *data, size_t size, off_t at) { return pwrite64(fd, data, size, at); }

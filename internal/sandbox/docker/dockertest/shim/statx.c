/* Takes AT_NO_AUTOMOUNT out of statx, since Debian 12's gVisor refuses that flag. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int statx(int dir, const char *path, int flags, unsigned mask, struct statx *found)
{
	return syscall(SYS_statx, dir, path, flags & ~AT_NO_AUTOMOUNT, mask, found);
}

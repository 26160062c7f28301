// Preloaded into Azurite and the engines, this puts the wall clock ahead by the seconds in the file $CONFORMANCE_CLOCK.
// The monotonic clock is left alone, so a skip ends no timeout.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static int (*real)(clockid_t, struct timespec *);
static volatile int64_t *skipped;

__attribute__((constructor)) static void start(void) {
	int file = open(getenv("CONFORMANCE_CLOCK"), O_RDONLY);
	skipped = mmap(NULL, sizeof *skipped, PROT_READ, MAP_SHARED, file, 0);
	if (skipped == MAP_FAILED) abort();
	close(file);
	real = dlsym(RTLD_NEXT, "clock_gettime");
}

int clock_gettime(clockid_t clock, struct timespec *now) {
	if (!real) start();
	int status = real(clock, now);
	if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) now->tv_sec += *skipped;
	return status;
}

int gettimeofday(struct timeval *now, void *zone) {
	struct timespec exact;
	clock_gettime(CLOCK_REALTIME, &exact);
	if (now) *now = (struct timeval){exact.tv_sec, exact.tv_nsec / 1000};
	return 0;
}

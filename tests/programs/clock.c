/* clock MILLISECONDS: spends them reading the time, mostly in the vDSO. */
#include "work.h"

int main(int argc, char **argv)
{
	struct timespec now;

	while (thread_microseconds() < amount(argc, argv) * 1000)
		for (int i = 0; i < 10000; i++)
			clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return 0;
}

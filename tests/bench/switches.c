/* Prints the time, in ns, of one turn of two processes that pass a byte back and forth. */
#include <stdio.h>
#include <unistd.h>

#include "libop/base/clock.h"

enum { ROUNDS = 200000 };

int main(void)
{
	int there[2];
	int back[2];
	char byte = 0;

	if (pipe(there) || pipe(back))
		return 1;
	if (!fork()) {
		close(there[1]);
		while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
			continue;
		return 0;
	}
	close(back[1]);

	uint64_t start = op_now();

	for (int i = 0; i < ROUNDS; i++)
		if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
			return 1;
	printf("%.0f\n", (double)(op_now() - start) / (2 * ROUNDS));
	return 0;
}

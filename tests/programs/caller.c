/* caller MILLISECONDS: calls labs() through its PLT stub, and little else. Build with -fno-builtin.
 */
#include "work.h"

int main(int argc, char **argv)
{
	long end = thread_microseconds() + amount(argc, argv) * 1000;
	long sum = 0;

	while (thread_microseconds() < end)
		for (long i = 0; i < 1000000; i++)
			sum += labs(i);
	return !sum;
}

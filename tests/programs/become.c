/* become PROGRAM ARGUMENT...: waits for the test, and then is that program. */
#include "work.h"

int main(int argc, char **argv)
{
	wait_for_test();
	if (argc > 1)
		execv(argv[1], argv + 1);
	return 1;
}

/* named MILLISECONDS: spends them in one function, which -DNAME names. Also serves as a library. */
#include "work.h"

#ifndef NAME
#define NAME work
#endif

VISIBLE void NAME(long milliseconds)
{
	spin(milliseconds);
}

int main(int argc, char **argv)
{
	wait_for_test();
	NAME(amount(argc, argv));
	return 0;
}

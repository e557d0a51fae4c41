/* split MILLISECONDS: the time splits 6:3:1 over three functions. */
#include "work.h"

VISIBLE void six(void)
{
	spin(6);
}

VISIBLE static void three(void)
{
	spin(3);
}

VISIBLE void one(void)
{
	spin(1);
}

int main(int argc, char **argv)
{
	wait_for_test();
	for (long left = amount(argc, argv); left > 0; left -= 10) {
		six();
		three();
		one();
	}
	return 0;
}

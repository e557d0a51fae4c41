/* stacks MILLISECONDS: leaf() gets 60% of them through heavy(), 20% through light(), and 20% under
 * 20 frames of recurse(). */
#include "work.h"

VISIBLE void leaf(long milliseconds)
{
	spin(milliseconds);
}

VISIBLE void heavy(void)
{
	leaf(6);
}

VISIBLE void light(void)
{
	leaf(2);
}

VISIBLE void recurse(int frames) /* NOLINT(misc-no-recursion) */
{
	if (frames > 1)
		recurse(frames - 1);
	else
		leaf(2);
}

int main(int argc, char **argv)
{
	for (long left = amount(argc, argv); left > 0; left -= 10) {
		heavy();
		light();
		recurse(20);
	}
	return 0;
}

/* threads MILLISECONDS NAME NAME: two renamed threads use that time each, after the main thread
 * has left. */
#include <pthread.h>

#include "work.h"

static pthread_t main_thread;
static pthread_barrier_t start;
static long milliseconds;

VISIBLE static void *left(void *name)
{
	pthread_setname_np(pthread_self(), name);
	pthread_join(main_thread, NULL);
	pthread_barrier_wait(&start);
	wait_for_test();
	pthread_barrier_wait(&start);
	spin(milliseconds);
	return NULL;
}

VISIBLE static void *right(void *name)
{
	pthread_setname_np(pthread_self(), name);
	pthread_barrier_wait(&start);
	pthread_barrier_wait(&start);
	spin(milliseconds);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	main_thread = pthread_self();
	milliseconds = amount(argc, argv);
	if (argc != 4 || pthread_barrier_init(&start, NULL, 2) ||
	    pthread_create(&thread, NULL, left, argv[2]) ||
	    pthread_create(&thread, NULL, right, argv[3]))
		abort();
	pthread_exit(NULL);
}

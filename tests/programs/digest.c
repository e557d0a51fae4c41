/* digest MILLISECONDS ALGORITHM: has the kernel hash for that long, under that name as a thread. */
#include <linux/if_alg.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "work.h"

int main(int argc, char **argv)
{
	static const char data[1 << 16];
	struct sockaddr_alg address = { .salg_family = AF_ALG, .salg_type = "hash" };
	long end = thread_microseconds() + amount(argc, argv) * 1000;
	int algorithm = socket(AF_ALG, SOCK_SEQPACKET, 0);

	snprintf((char *)address.salg_name, sizeof(address.salg_name), "%s", argv[argc - 1]);
	if (prctl(PR_SET_NAME, address.salg_name) ||
	    bind(algorithm, (struct sockaddr *)&address, sizeof(address))) {
		perror("digest");
		return 1;
	}
	for (int hash = accept(algorithm, NULL, NULL); thread_microseconds() < end;)
		if (write(hash, data, sizeof(data)) < 0)
			abort();
	return 0;
}

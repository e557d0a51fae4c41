/* Calls through each kind of PLT stub. It needs no headers, so it builds for any machine. */
long labs(long number);
int atoi(const char *text);
int rand(void);

static int implementation(void)
{
	return 1;
}

static int (*resolve(void))(void)
{
	return implementation;
}

__attribute__((visibility("hidden"), ifunc("resolve"))) int chosen(void);

/* With its address in the GOT already, some linkers let the stub use that slot. */
int (*volatile taken)(void);

int main(int argc, char **argv)
{
	taken = rand;
	return (int)labs(argc) + atoi(argv[0]) + rand() + chosen(); // NOLINT(cert-*)
}

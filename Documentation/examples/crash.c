/* A name that is too long overwrites a function pointer, which is called much later. */
#include <stdio.h>

struct client {
	char name[8];
	void (*greet)(const struct client *client);
};

static void say_hello(const struct client *client)
{
	printf("hello, %.8s\n", client->name);
}

static __attribute__((noinline)) void set_name(struct client *client, const char *name)
{
	for (char *next = (char *)client; *name;)
		*next++ = *name++;
}

static __attribute__((noinline)) void welcome(const struct client *client)
{
	client->greet(client); /* the call site */
	fflush(stdout);
}

int main(void)
{
	static const char *const names[] = { "ada", "grace", "overflowAAAAAA" };

	for (int i = 0; i < 3; i++) {
		struct client client = { .greet = say_hello };

		set_name(&client, names[i]);
		welcome(&client);
	}
	return 0;
}

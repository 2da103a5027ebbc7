#include "cmd/common/terminal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

bool terminal_is_capable(int fd)
{
	const char *type = getenv("TERM");

	return isatty(fd) && (!type || strcmp(type, "dumb") != 0);
}

static bool terminal_has_color(int fd)
{
	const char *refusal = getenv("NO_COLOR");

	return terminal_is_capable(fd) && !(refusal && *refusal);
}

static bool locale_is_utf8(void)
{
	static const char *const variables[] = { "LC_ALL", "LC_CTYPE", "LANG" };

	for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
		const char *locale = getenv(variables[i]);

		if (locale && *locale)
			return strcasestr(locale, "utf-8") || strcasestr(locale, "utf8");
	}
	return false;
}

struct text_style terminal_style(int fd)
{
	struct winsize size;

	return (struct text_style){
		.color = terminal_has_color(fd),
		.unicode = isatty(fd) && locale_is_utf8(),
		.width = ioctl(fd, TIOCGWINSZ, &size) ? 0 : size.ws_col,
	};
}

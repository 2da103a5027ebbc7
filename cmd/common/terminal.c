#include "cmd/common/terminal.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cmd/common/progress.h"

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

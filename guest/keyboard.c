#include "guest/keyboard.h"

#include <fcntl.h>
#include <linux/input.h>

#include "base/cleanup.h"

/* The machine has no other input device. */
#define KEYBOARD_PATH "/dev/input/event0"
/* The kernel probes it in the background, and may start init first. */
#define SECOND_TRY_MS 1000

static void read_key(struct watch *watch, uint32_t events)
{
	struct keyboard *keyboard = container_of(watch, struct keyboard, watch);
	struct input_event event;

	if (read(watch->fd, &event, sizeof(event)) != sizeof(event)) {
		watch_stop(watch);
		close_fd(&watch->fd);
	} else if (event.type != EV_KEY) {
		return;
	} else if (event.code == KEY_LEFTCTRL) {
		keyboard->ctrl = event.value;
	} else if (event.code == KEY_LEFTALT) {
		keyboard->alt = event.value;
	} else if (event.code == KEY_DELETE && event.value && keyboard->ctrl && keyboard->alt) {
		keyboard->on_ctrl_alt_del(keyboard->loop);
	}
}

static bool open_keyboard(struct keyboard *keyboard)
{
	AUTO_CLOSE int fd = open(KEYBOARD_PATH, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0 || watch_start(&keyboard->watch, keyboard->loop, fd, EPOLLIN, read_key) < 0)
		return false;
	take_fd(&fd);
	return true;
}

static void try_again(struct timer *timer)
{
	open_keyboard(container_of(timer, struct keyboard, second_try));
}

void keyboard_watch(struct keyboard *keyboard, struct loop *loop,
		    void (*on_ctrl_alt_del)(struct loop *loop))
{
	*keyboard = (struct keyboard){ .loop = loop, .on_ctrl_alt_del = on_ctrl_alt_del };
	if (!open_keyboard(keyboard))
		timer_start(&keyboard->second_try, loop, SECOND_TRY_MS, try_again);
}

/* Ctrl-Alt-Del, for a kernel that has no virtual terminals and so does not act on it itself. */
#pragma once

#include "base/loop.h"

struct keyboard {
	struct loop *loop;
	struct watch watch;
	struct timer second_try;
	bool ctrl, alt;
	void (*on_ctrl_alt_del)(struct loop *loop);
};

/* On a machine with no keyboard, nothing comes of it. */
void keyboard_watch(struct keyboard *keyboard, struct loop *loop,
		    void (*on_ctrl_alt_del)(struct loop *loop));

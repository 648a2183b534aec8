#pragma once

/*
 * Sets what each signal does, whatever was inherited. Those that end the process do so from their
 * handler, so that they work when the control thread is stuck. Other threads must block SIGTERM,
 * SIGINT, SIGQUIT and SIGABRT: their filters do not let them die by a signal.
 */
void signals_install(void);

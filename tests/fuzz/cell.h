/*
 * Where a target runs. Inputs come to name files and addresses of their own accord, so the process
 * gets a network with nothing in it, and a root with only its libraries, /proc, its own program and
 * the folder that it was started in. Only that folder and CELL_FOLDER can be written to.
 */
#pragma once

#define CELL_FOLDER "/scratch"

/* While the process has one thread. */
void cell_enter(void);
/* Around each input: goes into CELL_FOLDER; empties it, and goes back. */
void cell_begin(void);
void cell_end(void);

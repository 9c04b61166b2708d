/*
 * input.h
 *	  Reads a text file as UTF-8, in whichever encoding its byte-order mark names.
 */
#ifndef CLI_INPUT_H
#define CLI_INPUT_H

#include <stdio.h>

/*
 * A stream without the mark, which hands on what has come without waiting for more.
 * Closing it leaves the descriptor open.  NULL with errno on failure.
 */
extern FILE *input_open(int fd);

#endif

/*
 * help.h
 *	  The text of --help.
 */
#ifndef CLI_HELP_H
#define CLI_HELP_H

#include "command.h"

/* Of all commands, or of one family of them. */
extern void print_overview(const char *family);
extern void print_command_help(const Command *command);

#endif

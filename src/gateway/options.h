/*
 * options.h
 *	  The gateway's command line.
 */
#ifndef GATEWAY_OPTIONS_H
#define GATEWAY_OPTIONS_H

/*
 * Fills in the settings.  Exits after --help and --version, and with 2 after a mistake.
 */
extern void read_options(int argc, char **argv);

#endif

/*
 * The measurement of one run: a warm-up, then a window that lasts options.seconds or
 * until SIGTERM. Figures go to standard output as lines of NAME VALUE. Those of
 * the Nth of options.periods have names that end in @N.
 */
#ifndef METER_H
#define METER_H

#include <stdbool.h>
#include <stdint.h>

#include "client.h"

extern void meter_start(void);
extern void meter_start_at(double time); /* with no warm-up */
extern bool meter_running(void);
extern void meter_end_warmup(void);

/* Notes that "items" keys, events or leases, asked for at "began", are now done. */
extern void meter_record(double began, int64_t items);

/* Starts the meter, calls "begin" for each client and waits until all are idle. */
extern void meter_drive(Client *clients, DoneCallback begin);

extern void meter_report(void);
extern void report(const char *name, double value);

#endif

/*
 * faults.h
 *	  Runs a primary and a standby, and injects failures into them.
 */
#ifndef ROBUSTNESS_FAULTS_H
#define ROBUSTNESS_FAULTS_H

#include "process.h"

extern void faults_choose(const char *words);
extern void faults_start_servers(int64_t seed, int64_t gateways);
extern bool faults_inject_next(void);
extern void faults_await_operations(int64_t count);
extern void faults_settle(void);
extern void faults_stop_servers(void);
extern void faults_report(void);

#endif

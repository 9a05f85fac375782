/* SPDX-License-Identifier: Apache-2.0 */
/* The product's version. The Makefile reads it from here. */
#ifndef AKA_VERSION_H
#define AKA_VERSION_H

#define AKA_VERSION "0.4.0"

#endif

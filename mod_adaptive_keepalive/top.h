/* SPDX-License-Identifier: Apache-2.0 */
#ifndef AKA_MODULE_TOP_H
#define AKA_MODULE_TOP_H

void aka_top_register(void);

#endif

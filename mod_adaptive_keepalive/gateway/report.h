/* SPDX-License-Identifier: Apache-2.0 */
/* What a gateway tells the reports and the log. It looks at each beat, so a
 * request costs nothing here. */
#ifndef AKA_GATEWAY_GATEWAY_REPORT_H
#define AKA_GATEWAY_GATEWAY_REPORT_H

void aka_report_beat(void);

#endif

// SPDX-License-Identifier: Apache-2.0
// Apache HttpClient 5, as support/real_clients.py describes.

import java.util.Arrays;
import org.apache.hc.client5.http.impl.classic.CloseableHttpClient;
import org.apache.hc.client5.http.impl.classic.HttpClients;
import org.apache.hc.client5.http.impl.io.PoolingHttpClientConnectionManagerBuilder;
import org.apache.hc.client5.http.ssl.SSLConnectionSocketFactory;
import org.apache.hc.core5.http.HttpResponse;
import org.apache.hc.core5.http.io.support.ClassicRequestBuilder;

public final class JavaClient {
    public static void main(String[] args) throws Exception {
        String certificate = args[0], agent = args[1], method = args[2], url = args[3];
        PoolingHttpClientConnectionManagerBuilder pool =
                PoolingHttpClientConnectionManagerBuilder.create();
        if (url.startsWith("https:")) {
            pool.setSSLSocketFactory(new SSLConnectionSocketFactory(Trust.only(certificate)));
        }
        // A retry would hide the very failure that the test looks for.
        try (CloseableHttpClient client = HttpClients.custom()
                .setConnectionManager(pool.build())
                .disableAutomaticRetries()
                .setUserAgent(agent)
                .build()) {
            for (String pauseMs : Arrays.copyOfRange(args, 4, args.length)) {
                Thread.sleep(Long.parseLong(pauseMs));
                ClassicRequestBuilder request = ClassicRequestBuilder.create(method).setUri(url);
                if (method.equals("POST")) {
                    request.setEntity("form");
                }
                int status = client.execute(request.build(), HttpResponse::getCode);
                System.out.println(status);
            }
        }
    }
}

import { QueryClientProvider } from "@tanstack/react-query";
import { RouterProvider } from "@tanstack/react-router";
import { setNonce } from "get-nonce";
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { queryClient } from "@/api/client";
import { router } from "@/router";
import { applyTheme, savedTheme } from "@/shell/theme";
import { Toasts } from "@/ui/toast";
import { DiscardQuestion } from "@/ui/unsaved";
import "./styles.css";

setNonce(document.querySelector<HTMLMetaElement>("meta[name=style-nonce]")?.content ?? "");
applyTheme(savedTheme());

createRoot(document.getElementById("root") as HTMLElement).render(
  <StrictMode>
    <QueryClientProvider client={queryClient}>
      <RouterProvider router={router} />
      <DiscardQuestion />
      <Toasts />
    </QueryClientProvider>
  </StrictMode>,
);

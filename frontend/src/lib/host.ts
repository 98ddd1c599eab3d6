type Host = {
  name: string;
  url: string | null;
  logoUrl: string | null;
  /** Whether DEPUTIZE_SIGN_IN_URL is set. */
  hasSignIn: boolean;
  /** The `popup` of this page's query, if the operator allows that origin. */
  popupOrigin: string | null;
};

const given = document.querySelector<HTMLMetaElement>("meta[name=host]")?.content;

/** The application that embeds the service. The server writes this into the page, and Vite's does not. */
export const host: Host = given
  ? JSON.parse(given)
  : { name: "Deputize", url: null, logoUrl: null, hasSignIn: false, popupOrigin: null };

import type { Schemas } from "@/api/client";

export type Connection = Schemas["ConnectionPublic"];
export type Tool = Schemas["ToolPublic"];
